// Drives the board at its pins. A microphone plays the 24-bit samples on standard input, a host sends the byte in
// the first argument, and each byte that comes back is printed with the number of samples played so far.
#include <cstdio>
#include <cstdlib>

#include "Vboard.h"

int main(int, char** arguments) {
  const long bit = 104, start = 100;  // in cycles of 12 MHz
  const int frame = 0x200 | (std::atoi(arguments[1]) & 0xff) << 1;
  Vboard board;
  int sample = 0, slot = 0, byte = 0, sck = 0, ws = 0;
  long played = 0, began = -1;
  bool more = std::scanf("%d", &sample) == 1;
  for (long cycle = 0; more; cycle++) {
    board.rx = cycle < start || cycle >= start + 10 * bit || (frame >> (cycle - start) / bit & 1);
    for (int level : {1, 0}) {
      board.clk_12mhz = level;
      board.eval();
    }
    if (sck && !board.mic_sck) {  // a word starts one bit after its select line falls
      slot = ws && !board.mic_ws ? 0 : slot + 1;
      if (slot == 0) more = std::scanf("%d", &sample) == 1, played++;
      board.mic_sd = slot >= 1 && slot <= 24 ? sample >> (24 - slot) & 1 : 1;
      ws = board.mic_ws;
    }
    sck = board.mic_sck;
    if (began < 0 && !board.tx) began = cycle;
    if (began >= 0 && (cycle - began) % bit == bit / 2) {
      if ((cycle - began) / bit == 9) std::printf("%ld %d\n", played, byte), began = -1;
      byte = byte >> 1 | board.tx << 7;
    }
  }
  return !board.lost_n;
}

// Plays beats from a file through a Verilated `top` in a plain loop, and keeps every beat that comes out.
// Usage: harness BEATS RESULTS ROWS. A beat is s_axis_tdata as Verilator stores it, then a byte for tlast.
// Prints the CPU seconds of the loop alone.
#include <cstdio>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "Vtop.h"

int main(int, char **argv) {
    Vtop top;
    constexpr size_t in_size = sizeof top.s_axis_tdata + 1, out_size = sizeof top.m_axis_tdata;
    std::vector<char> beats(std::filesystem::file_size(argv[1]));
    std::ifstream(argv[1], std::ios::binary).read(beats.data(), beats.size());
    const size_t count = beats.size() / in_size, rows = std::stoul(argv[3]);
    std::vector<char> results(rows * out_size);

    top.m_axis_tready = 1;
    top.s_axis_tvalid = 0;
    top.rst = 1;
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();
    top.rst = 0;

    const std::clock_t start = std::clock();
    for (size_t sent = 0, received = 0; received < rows;) {
        top.s_axis_tvalid = sent < count;
        if (sent < count) {
            std::memcpy(&top.s_axis_tdata, &beats[sent * in_size], in_size - 1);
            top.s_axis_tlast = beats[(sent + 1) * in_size - 1];
        }
        top.clk = 0;
        top.eval();
        sent += top.s_axis_tvalid && top.s_axis_tready;
        if (top.m_axis_tvalid) std::memcpy(&results[received++ * out_size], &top.m_axis_tdata, out_size);
        top.clk = 1;
        top.eval();
    }
    std::printf("%.6f\n", double(std::clock() - start) / CLOCKS_PER_SEC);
    std::ofstream(argv[2], std::ios::binary).write(results.data(), results.size());
}

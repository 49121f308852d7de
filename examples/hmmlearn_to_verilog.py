"""From hmmlearn's models to folded Verilog with its bench. It needs `pip install hmmlearn`."""

import numpy as np
from hmmlearn.hmm import GaussianHMM

import hwsim


def word(means):
    """Three left-to-right states over two features. Yours would come from `fit`."""
    model = GaussianHMM(3, covariance_type="diag")
    model.startprob_ = np.array([1.0, 0, 0])
    model.transmat_ = np.array([[0.8, 0.2, 0], [0, 0.8, 0.2], [0, 0, 1]])
    model.means_, model.covars_ = np.array(means, float), np.full((3, 2), 0.5)
    return model


words = [word([[0, 0], [2, 0], [2, 2]]), word([[0, 0], [0, 2], [2, 2]])]
utterances = [words[i % 2].sample(20, random_state=i)[0] for i in range(10)]
X, lengths = np.concatenate(utterances), [len(utterance) for utterance in utterances]

net = hwsim.networks.viterbi(hwsim.from_hmmlearn(words))
scores = hwsim.simulator(net, "rtl", fold=True).run(X, lengths)["score"]
print("First utterance, hmmlearn:", [round(model.decode(utterances[0])[0], 2) for model in words])
print("First utterance, RTL:     ", scores[lengths[0] - 1].round(2).tolist())

result = hwsim.check(net, X, lengths, fold=True)
print(result)
print(*hwsim.export(net, "recogniser", X, lengths, fold=True), sep="\n")
raise SystemExit(not result.passed)

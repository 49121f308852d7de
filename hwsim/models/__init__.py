"""Hidden Markov models and stochastic recurrent networks: parameters, sampling and training."""

from hwsim.models.columns import Columns
from hwsim.models.convert import from_hmmlearn
from hwsim.models.hmm import HMM, Discrete, Gaussian
from hwsim.models.modelset import Model, ModelSet, as_model_set
from hwsim.models.srn import SRN, SRNUnit
from hwsim.models.training import train

__all__ = [
    "HMM",
    "SRN",
    "Columns",
    "Discrete",
    "Gaussian",
    "Model",
    "ModelSet",
    "SRNUnit",
    "as_model_set",
    "from_hmmlearn",
    "train",
]

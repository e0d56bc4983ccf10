"""Audio processing as functions. Time is the last dimension, and any before it are a batch."""

from ..._names.lazy import namespace
from ._filter_banks import create_dct, linear_fbanks, melscale_fbanks
from ._levels import DB_to_amplitude, amplitude_to_DB, mu_law_decoding, mu_law_encoding
from ._resample import resample
from ._spectra import griffinlim, inverse_spectrogram, spectrogram

__all__ = [
    "DB_to_amplitude",
    "amplitude_to_DB",
    "create_dct",
    "griffinlim",
    "inverse_spectrogram",
    "linear_fbanks",
    "melscale_fbanks",
    "mu_law_decoding",
    "mu_law_encoding",
    "resample",
    "spectrogram",
]
__getattr__, __dir__ = namespace(__name__)

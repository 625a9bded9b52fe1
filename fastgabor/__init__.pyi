from .features.extraction import extract as extract
from .features.kinds import feature_index as feature_index
from .features.transformer import GaborFeatures as GaborFeatures
from .filters.bank import GaborBank as GaborBank
from .filters.convolution import convolve as convolve
from .images.errors import ImageError as ImageError

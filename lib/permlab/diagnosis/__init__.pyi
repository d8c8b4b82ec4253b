from .landscape import tangents_at as tangents_at
from .layer_output import LayerOutput as LayerOutput
from .variance import encoding_variance as encoding_variance, orbit_variance as orbit_variance

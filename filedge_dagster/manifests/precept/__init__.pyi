from .detect import recognize as recognize
from .detect import relevant as relevant
from .detect import sniff as sniff
from .reading import PreceptManifests as PreceptManifests
from .reading import read as read
from .reading import verify as verify
from .runs import PreceptAttempt as PreceptAttempt
from .runs import PreceptWrite as PreceptWrite

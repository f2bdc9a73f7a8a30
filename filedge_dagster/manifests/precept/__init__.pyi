from .reading import PreceptManifests as PreceptManifests
from .reading import read as read
from .runs import PreceptAttempt as PreceptAttempt
from .runs import PreceptWrite as PreceptWrite
from .verification import verify as verify

from .changes import IngestionDiff as IngestionDiff
from .changes import diff as diff
from .changes import snapshot as snapshot
from .ingestion import Ingestion as Ingestion
from .reading import CorpusManifests as CorpusManifests
from .reading import read as read
from .verification import verify as verify

from .graph import MooseGraph as MooseGraph
from .nodes import CodeRef as CodeRef
from .reading import read as read
from .verification import verify as verify

from .graph import MooseGraph as MooseGraph
from .nodes import CodeRef as CodeRef
from .nodes import MooseNode as MooseNode
from .reading import read as read
from .verification import verify as verify

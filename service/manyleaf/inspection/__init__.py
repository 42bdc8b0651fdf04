"""What a model has learned, over many rows: importance, dependence, drift, and its trees."""

from manyleaf.inspection.arrays import drift, importance, partial_dependence
from manyleaf.inspection.effects import Dependence, Importance
from manyleaf.inspection.tree import Tree, describe_tree

__all__ = [
    "Dependence",
    "Importance",
    "Tree",
    "describe_tree",
    "drift",
    "importance",
    "partial_dependence",
]

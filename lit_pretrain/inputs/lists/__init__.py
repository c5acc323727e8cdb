"""Labels that lie in a table of their own, with a row for each example that it names."""

from lit_pretrain.inputs.lists.label_list import LabelList, is_list
from lit_pretrain.inputs.lists.merging import Listing, options_beside

__all__ = ["LabelList", "Listing", "is_list", "options_beside"]

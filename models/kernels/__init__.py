"""Each operation that is tuned for a device, once, beside its plain version."""

from .candidates import candidate_logits
from .contrast import Nodes, info_nce
from .devices import (
    choose_device,
    choose_precision,
    out_of_memory_explained,
    seeded,
    tuned_for_steps,
)
from .dropout import Dropout
from .edges import edge_logits
from .fused import add_weighted, small_network
from .optimizer import LazyAdamW
from .pools import best_dot_products
from .self_attention import attention, pair_logits
from .shapes import Cells, block_cells, count_or_bound, needs_fixed_shapes
from .softmax import softmax_loss
from .sparse import Sparse
from .tables import rows_of
from .top_k import largest, sorted_items
from .trimming import Trimmed

"""Each operation that is tuned for a device, once, beside its plain version."""

from .candidates import candidate_logits
from .devices import choose_device, has_bfloat16, out_of_memory_explained, seeded, tuned_for_steps
from .fused import add_weighted, small_network
from .optimizer import LazyAdamW
from .softmax import softmax_loss
from .sparse import Sparse
from .tables import rows_of
from .top_k import largest

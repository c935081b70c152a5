"""AdamW for large embedding tables. Its plain version is `torch.optim.AdamW`."""

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class LazyAdamW(torch.optim.AdamW):
    """AdamW in which a sparse gradient updates only the rows that it names, and their moments."""

    @torch.no_grad()
    def update(self) -> None:
        for table in self.param_groups[0]["params"]:
            if table.grad is not None and table.grad.is_sparse:
                self._update_rows(table, table.grad._indices()[0], table.grad._values())
                table.grad = None
        self.step()

    def _update_rows(self, table: Tensor, index: Tensor, grads: Tensor) -> None:
        group, state = self.param_groups[0], self.state[table]
        if not state:
            mean, square = torch.zeros_like(table), torch.zeros_like(table)
            state |= {"step": torch.tensor(0.0), "exp_avg": mean, "exp_avg_sq": square}
        rows, place = index.unique(return_inverse=True)
        grad = grads.new_zeros(len(rows), table.shape[1]).index_add_(0, place, grads)
        wholes = table, state["exp_avg"], state["exp_avg_sq"]
        weight, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        adamw(
            params=[weight],
            grads=[grad],
            exp_avgs=[mean],
            exp_avg_sqs=[square],
            max_exp_avg_sqs=[],
            state_steps=[state["step"]],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in _SETTINGS},
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)


_SETTINGS = ("lr", "weight_decay", "eps", "amsgrad", "maximize", "fused")

"""A causal transformer on the tokens R_t, s_t, a_t, R_{t+1}, ..., which predicts a_t at s_t."""

import torch
from torch import Tensor, nn

from conspec_repro.backbones.decision_transformer.settings import DecisionTransformerSettings
from conspec_repro.interfaces import BuildContext


class _FeatureNorm(nn.BatchNorm1d):
    def forward(self, embeddings: Tensor) -> Tensor:
        use_batch_stats = self.training and len(embeddings) > 1  # deduplication may leave a single frame
        statistics = self.running_mean, self.running_var
        return nn.functional.batch_norm(embeddings, *statistics, training=use_batch_stats, eps=self.eps)


class Block(nn.Module):
    """Causal self-attention, then an MLP, each with layer normalisation after its residual connection."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.queries, self.keys, self.values, self.output = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width), self.dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, tokens: Tensor, query_slice: slice) -> Tensor:
        """Return the outputs for `tokens[:, query_slice]`, where `tokens` is (B, L, width)."""
        positions, query_tokens = torch.arange(tokens.shape[1], device=tokens.device), tokens[:, query_slice]
        projections = self.queries(query_tokens), self.keys(tokens), self.values(tokens)
        query, key, value = (tensor.unflatten(2, (self.heads, -1)).transpose(1, 2) for tensor in projections)
        causal_mask = positions[query_slice, None] >= positions
        attended = nn.functional.scaled_dot_product_attention(query, key, value, causal_mask)
        attended = self.output(self.dropout(attended.transpose(1, 2).flatten(2)))
        hidden = self.norms[0](query_tokens + self.dropout(attended))
        return self.norms[1](hidden + self.mlp(hidden))


class Transformer(nn.Module):
    def __init__(self, settings: DecisionTransformerSettings, context: BuildContext) -> None:
        super().__init__()
        width = settings.width
        self.encoder = context.make_encoder()
        if settings.standardise_states:
            self.encoder = nn.Sequential(self.encoder, _FeatureNorm(context.encoder_width, eps=1e-3, affine=False))
        self.returns, self.states = nn.Linear(1, width), nn.Linear(context.encoder_width, width)
        self.actions, self.steps = nn.Embedding(context.action_count, width), nn.Embedding(settings.timesteps, width)
        for parameter in (self.steps.weight, self.actions.weight, self.returns.bias):
            parameter.data *= settings.embedding_scale
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, settings.heads, settings.dropout) for _ in range(settings.blocks))
        self.head = nn.Linear(width, context.action_count)

    def forward(
        self, returns: Tensor, embeddings: Tensor, actions: Tensor, timesteps: Tensor, last_only: bool
    ) -> Tensor:
        """Map windows (B, K, ...) of each input to logits (B, K, A), or to (B, 1, A) with `last_only`."""
        time_embeddings = self.steps(timesteps.clamp(max=self.steps.num_embeddings - 1))
        modalities = self.returns(returns[..., None]), self.states(embeddings), self.actions(actions)
        tokens = self.norm(torch.stack([modality + time_embeddings for modality in modalities], 2).flatten(1, 2))
        for block in self.blocks[:-1]:
            tokens = block(tokens, slice(None))
        # Only the state tokens predict actions, so the last block skips the other tokens.
        return self.head(self.blocks[-1](tokens, slice(-2 if last_only else 1, None, 3)))

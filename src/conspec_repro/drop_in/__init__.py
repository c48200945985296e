"""ConSpec for third-party agents. This package does not import Hydra."""

"""What a Model keeps on disk: checkpoints, summaries and per-worker stats."""

"""`contrib.seq2seq` and `contrib.legacy_seq2seq`. Programs subclass these, so private names are as they were."""

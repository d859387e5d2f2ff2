"""What release 0.1.0 (commit 39700a1) offered and computed. Later versions are held to it."""

"""What each heuristic of the default fusion is worth."""

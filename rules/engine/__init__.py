"""libcst: the tree of a scope, its control flow, and the fixes."""

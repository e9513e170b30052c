"""The ways of going through a loader. A factory, a command and `LoaderEvaluator` all drive the same ones."""

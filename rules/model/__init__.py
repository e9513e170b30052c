"""The model of the project that every rule asks: what an expression stands for, and who calls whom."""

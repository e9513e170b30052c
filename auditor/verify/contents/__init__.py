"""What the model is fed: each field's figures, the splits against each other, and what a report keeps of both."""

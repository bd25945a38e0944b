"""What every layer shares: data, the model and method protocols, and checks on arguments."""

"""From outcomes, predictions and weights to scores."""

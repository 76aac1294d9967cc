"""Making a new model from a parent: `edit` and `train --from`. retrain.py has the stages."""

"""Building the pretrained network from data: its curriculum, simulations and replays."""

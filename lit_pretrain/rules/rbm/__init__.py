"""The rules that train a restricted Boltzmann machine."""

"""The DQN's parts, as plain classes that do not know where they run."""

"""The user's inputs, as examples that the audit can rearrange."""

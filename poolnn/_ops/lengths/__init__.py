"""The lengths of sequences in a padded batch."""

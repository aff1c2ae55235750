"""What the release and the surrounding kernel allow a layout conversion to become."""

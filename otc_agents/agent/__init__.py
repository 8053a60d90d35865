"""Rainbow: tensors in, tensors out. Nothing here knows of towers, files or clouds."""

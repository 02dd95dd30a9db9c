"""Instance segmentation: COCO photos with masks, boxes and labels, under large-scale jitter."""

"""The arithmetic of the voxelwise test, which fits one small model to each feature."""

"""The design matrix, kernel feature maps and Gram matrices."""

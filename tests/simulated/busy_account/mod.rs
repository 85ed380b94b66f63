//! Rotations that meet pipelines, Terraform and each other.

mod references;

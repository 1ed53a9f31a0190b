"""This package puts every GPU, CPU and MiB of memory in one class, and adds the classes up."""

"""Where the store meets the models: enrolling, importing, and keeping workers in step."""

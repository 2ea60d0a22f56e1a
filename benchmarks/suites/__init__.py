"""What is measured. A suite is a list of cases and a function of the `Options` that runs them."""

"""What is known of the data and the business: training items, and finding those that a question needs."""

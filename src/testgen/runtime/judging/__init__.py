"""The two sides of a comparison that share no process: a candidate's answers, and the marks that the problem gives."""

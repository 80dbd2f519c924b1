"""One grounded, stored, structured model call. Knows neither audit."""

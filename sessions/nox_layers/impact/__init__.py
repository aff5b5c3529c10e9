"""What a change can break: traces, selection and groups. It knows neither nox nor pytest."""

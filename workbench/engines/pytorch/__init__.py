"""The engine that trains any run, with torch. A cohort's networks are computed together, as a stack."""

"""What users can feel. Each module has one subclass of Symptom, and is found by being here."""

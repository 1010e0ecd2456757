"""The dashboard: Streamlit pages that display the results of the analytics package and compute none."""

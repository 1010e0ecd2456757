"""The entry script, which Streamlit runs on every page load and widget change."""

from toolgauge_dashboard import navigation

navigation.main()

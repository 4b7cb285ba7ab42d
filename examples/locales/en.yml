# The garden
en:
  title: My house  # shown in the tab
  # The menu
  menu:
    open: "Open the door"
    close: 'Close the window, %{name}!'
  dogs:
    one: I have %{count} dog.
    other: I have %{count} dogs.
  days:
    - Monday
    - Tuesday
  help: |
    I am tired.
    The house is small.

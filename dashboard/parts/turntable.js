// Connects the interactive picture of rotations to the page. See views/rotations.py.
export default function ({ data, parentElement }) {
  connect(parentElement.querySelector(".permlab-turntable"), Turntable, data, () => data.picture);
}

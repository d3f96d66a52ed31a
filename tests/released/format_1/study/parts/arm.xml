<mujoco>
  <body name="arm">
    <joint name="shoulder" axis="0 1 0"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.02" mass="1e-9" contype="0" conaffinity="0"/>
    <site name="tip" pos="0 0 -0.5"/>
  </body>
</mujoco>

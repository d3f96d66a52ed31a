<!-- The arm in clutter, with a further ball that the suite swings across the arm's way. -->
<mujoco model="arm with a moving obstacle">
  <include file="arm.xml"/>

  <worldbody>
    <body name="mover" mocap="true" childclass="obstacle" pos="0.95 -0.05 0.55">
      <geom name="mover" type="sphere" size="0.06" rgba="0.8 0.25 0.2 1"/>
    </body>
  </worldbody>
</mujoco>
